"""What one visitor may ask of the server. The page and docs/demo.md state these."""

UPLOAD_MB = 30
UPLOAD_BYTES = UPLOAD_MB * 2**20
MEGAPIXELS = 64
QUERIES = 100
QUERY_CHARACTERS = 500
COMPARED_MODELS = 4

VIDEO_MEGAPIXELS = 9
VIDEO_FRAMES = 20_000
SEARCHED_FRAMES = 300

SHOWN_BOXES = 100
SHOWN_MASKS = 20

KEPT_MINUTES = 30
"""How long an upload or a result outlives its last use."""
KEPT_FILE_BYTES = 2 * 2**30
KEPT_RESULT_BYTES = 512 * 2**20

WAITING_REQUESTS = 64
