"""The WebRTC server."""
