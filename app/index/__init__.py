"""The iSAX index, its codes and its graph. Arrays in, arrays out."""
