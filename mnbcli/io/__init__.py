"""Input and output: source discovery, decoding, block reading, file formats and sinks."""
