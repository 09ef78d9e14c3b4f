"""The published experiments of the SST and NIPUNA papers, implemented with the library."""
