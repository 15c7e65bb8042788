"""What autograd needs in order to run backward through a network that was written for inference."""
