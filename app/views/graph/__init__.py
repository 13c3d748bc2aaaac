"""The Graph workspace: what is the network made of?"""
