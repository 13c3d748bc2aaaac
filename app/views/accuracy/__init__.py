"""The Accuracy workspace: are its answers right?"""
