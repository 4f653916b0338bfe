"""The server's resource limits."""

MAX_UPLOAD_MB = 100
MAX_MESSAGE_BYTES = 2**20  # of any request that is not an upload
MAX_CHARACTERS = 1000  # about a minute of speech
MAX_RECORDING_SECONDS = 60  # of speech, and of a video to dub
MAX_DUB_PIXELS = 10_000_000  # in a frame; 4K fits
MAX_VIDEO_SECONDS = 180  # a short text of long numbers takes far longer to say than its length suggests
MAX_PRORES_SECONDS = 20  # of a transparent .mov, which takes up to 40 MB a second
MAX_QUEUE_SIZE = 32  # requests
WORKER_COUNT = 2  # videos generated concurrently
MAX_SESSIONS = 200  # visitors whose last video is retained
FILE_LIFETIME_SECONDS = 3600
