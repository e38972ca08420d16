"""What a server that is left running needs: keys, a log, metrics, health and signals."""
