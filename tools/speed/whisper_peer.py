"""faster-whisper as a contender: int8, its default beam of 5, and told the language.

python -m tools.speed.whisper_peer MODEL (file FILE | clips MANIFEST | batched MANIFEST)
"""

import os
import sys

from faster_whisper import BatchedInferencePipeline, WhisperModel


def main(name: str, task: str, source: str) -> None:
    cores = len(os.sched_getaffinity(0))
    model = WhisperModel(name, device="cpu", compute_type="int8", cpu_threads=cores)
    peer = BatchedInferencePipeline(model) if task == "batched" else model

    def text(audio: object) -> str:
        return "".join(segment.text for segment in peer.transcribe(audio, language="en")[0])

    if task == "file":  # Start-up is timed, so this imports nothing of kasr's.
        import soundfile

        print(text(soundfile.read(source, dtype="float32")[0]))
    else:
        from tools.speed.common import report_throughput

        report_throughput(source, lambda rows: [text(row.read()) for row in rows])


if __name__ == "__main__":
    main(*sys.argv[1:])
