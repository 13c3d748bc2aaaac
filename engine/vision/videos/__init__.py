"""Keep and count the results of a whole video, in little memory."""
