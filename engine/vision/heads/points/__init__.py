"""The heads that find points: poses, landmarks and centroids."""
