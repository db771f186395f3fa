"""From audio to transcripts, over any runtime. Nothing here but `keras_runtime` needs Keras."""
