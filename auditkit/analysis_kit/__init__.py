"""What analyses share, built in or not. The sdk offers all of it."""
