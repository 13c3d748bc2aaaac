"""The Profile workspace: where does the time go?"""
