"""Training the audio encoder: a teacher on a frozen Whisper encoder, then the streaming encoder on its labels."""
