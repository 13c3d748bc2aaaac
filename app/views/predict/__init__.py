"""The Predict workspace: what does it predict?"""
