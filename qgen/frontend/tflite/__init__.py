"""TFLite flatbuffers to Graph."""
