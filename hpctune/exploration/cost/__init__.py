"""What trials cost, and spending less: small inputs, and ending a search early."""
