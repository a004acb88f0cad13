"""Services as processes on the bus."""
