"""From speech features to face motion, and from motion to frames."""
