"""The declared steps of the ARCH track."""
