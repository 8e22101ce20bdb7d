"""What every reader produces and every analysis takes. It knows no format and no library."""
