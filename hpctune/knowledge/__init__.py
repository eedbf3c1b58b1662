"""The journal, the HDF5 file, operating points and selection."""
