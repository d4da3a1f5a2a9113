"""SEAnet in torch: the networks, their losses and their training."""
