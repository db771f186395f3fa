import csv
import io
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kasr.errors import InputError
from kasr.training.manifest import read_manifest

pytestmark = pytest.mark.any_backend

EXPECTED = [("wav/a.wav", "Hello, Zoë", 0.5, 61.25), ("wav/b.wav", "42", None, None)]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / next(iter(files))


def summary(path, folder, **options):
    rows = read_manifest(path, **options)
    return [(r.audio.relative_to(folder).as_posix(), r.text, r.start, r.end) for r in rows]


@pytest.mark.parametrize(
    "text",
    [
        'audio,text,start,end\nwav/a.wav,"Hello, Zoë",0.5,61.25\nwav/b.wav,42,,\n',
        '\ufeff Audio , TEXT,Start (s),End time\r\nwav/a.wav, "Hello, Zoë",.5,1:01.25\r\n'
        ",,,\r\n\r\nwav/b.wav,42",
        "Interviews;;;\n\nFile name;Transcript;start;end\nwav\\a.wav;Hello, Zoë;0,5;61,25\n"
        "wav\\b.wav;42;;\n",
        'sep=,\ntext,audio,start,end,\n"Hello,\nZoë",wav/a.wav,"0,5",61.25,\n42,wav/b.wav,,,\n',
        "id\tpath\tsentence\tstart\tend\r1\twav/a.wav\tHello, Zoë\t0.5\t61.25\r2\twav/b.wav\t42\r",
        '{"audio_filepath": "wav/a.wav", "text": "Hello, Zoë", "offset": 0.5, "duration": 60.75}\n'
        '\n{"video": "wav/b.wav", "text": 42, "duration": 1.0, "end": null}\n',
    ],
)
def test_manifests_as_people_save_them(tmp_path, text):
    assert summary(write(tmp_path, {"train.txt": text}), tmp_path) == EXPECTED


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    texts=st.lists(st.text("ab ë,;\"'|\n", max_size=12), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, texts, separator, quoting):
    file = io.StringIO()
    rows = [("audio", "text"), *(("a.wav", text) for text in texts)]
    csv.writer(file, delimiter=separator, quoting=quoting).writerows(rows)
    path = write(tmp_path_factory.getbasetemp(), {"written.csv": file.getvalue()})
    assert [row.text for row in read_manifest(path)] == [" ".join(text.split()) for text in texts]


def test_a_stray_quote_in_a_tsv_swallows_no_rows(tmp_path):
    path = write(tmp_path, {"a.tsv": 'path\tsentence\na.mp3\t"Well\nb.mp3\tthen"\nc.mp3\t"No" I\n'})
    assert [row.text for row in read_manifest(path)] == ['"Well', 'then"', '"No" I']


def test_origins_are_the_lines_an_editor_shows(tmp_path):
    path = write(tmp_path, {"a.csv": 'Title\naudio,text,channel\na,"x\ny",1\n\nb,z,\n'})
    found = [(row.origin, row.channel) for row in read_manifest(path)]
    assert found == [("a.csv:3", 1), ("a.csv:6", None)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ": it lists no recordings"),
        ("a.wav,hello\n", ":1: no header row"),
        ("audio,text,Text\na.wav,b,c\n", ":1: 2 columns are named"),
        ("audio,text,start (ms)\na.wav,b,500\n", ":1: .* not in seconds"),
        ("audio,text\na.wav,well, hello\n", ":2: 3 cells under 2 headings"),
        ("audio,text,\na.wav,well, hello\n", ":2: 3 cells under 2 headings"),
        ('audio,text\na.wav,"well\nb.wav,then"\n', ":2: a quote is opened"),
        ('audio,text,start\na.wav,b,"1,250"\n', ":2: .* thousands or decimals"),
        ("audio,text,start\na.wav,b,soon\n", ":2: start is 'soon'"),
        ("audio,text,start,end\na.wav,b,2,1\n", ":2: end .* must come after"),
        ("audio,text,channel\na.wav,b,left\n", ":2: channel is 'left'"),
        ("audio,text\n,hello\n", ":2: expected the path"),
        ("audio,text\na.wav,Zoë\n".encode("cp1252"), ":2: not UTF-8"),
        ('{"audio": "a.wav", "text": "b"}\n{"audio": "a.wav"}\n', ":2: expected a transcript"),
        ('{"audio": "a.wav", "text": "b"}\n{"audio": \n', ":2: expected one JSON object"),
        ('[{"audio": "a.wav", "text": "b"}]', ": a JSON array"),
    ],
)
def test_what_is_ambiguous_is_named_by_file_and_line(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"train\.csv{message}"):
        read_manifest(write(tmp_path, {"train.csv": text}))


def test_a_librispeech_folder(tmp_path):
    write(tmp_path, {"19/198/19-198.trans.txt": "19-198-0000 NORTHANGER ABBEY\n"})
    expected = ("19/198/19-198-0000.flac", "NORTHANGER ABBEY", None, None)
    assert summary(tmp_path, tmp_path) == [expected]


def test_a_kaldi_folder(tmp_path):
    write(tmp_path, {"wav.scp": "u1 my talk.wav\n", "text": "u1\thello there\n"})
    assert summary(tmp_path, tmp_path) == [("my talk.wav", "hello there", None, None)]
    write(tmp_path, {"text": "a one\nb two\n", "segments": "b u1 2 -1\na u1 0.5 2\n"})
    expected = [("my talk.wav", "one", 0.5, 2), ("my talk.wav", "two", 2, None)]
    assert summary(tmp_path, tmp_path) == expected


def test_a_kaldi_folder_of_noise_needs_no_text(tmp_path):
    write(tmp_path, {"wav.scp": "n1 rain.wav\n"})
    assert summary(tmp_path, tmp_path, need_text=False) == [("rain.wav", "", None, None)]
    write(tmp_path, {"segments": "a n1 0.5 2\n"})
    assert summary(tmp_path, tmp_path, need_text=False) == [("rain.wav", "", 0.5, 2)]
    with pytest.raises(InputError, match="text: No such file"):
        read_manifest(tmp_path)


@pytest.mark.parametrize(
    ("scp", "message"),
    [
        ("u1 flac -dc a.flac |\n", r"wav\.scp:1: .* never run"),
        ("u2 a.wav\n", r"text:1: 'u1' is not in wav\.scp"),
        ("u1 a.wav\nu1 b.wav\n", r"wav\.scp:2: 'u1' is already on wav\.scp:1"),
    ],
)
def test_faults_in_a_kaldi_folder(tmp_path, scp, message):
    with pytest.raises(InputError, match=message):
        read_manifest(write(tmp_path, {"wav.scp": scp, "text": "u1 hello\n"}))


def test_a_plain_folder_serves_only_where_no_text_is_needed(tmp_path):
    write(tmp_path, {"rain/a.WAV": "", "rain/._a.wav": "", "notes.md": ""})
    assert summary(tmp_path, tmp_path, need_text=False) == [("rain/a.WAV", "", None, None)]
    with pytest.raises(InputError, match="give the path of a manifest"):
        read_manifest(tmp_path)


def test_a_row_reads_its_own_part(tmp_path):
    clip = Path(__file__).parents[2] / "examples/audio/amiable.flac"
    path = write(tmp_path, {"a.tsv": f"audio\ttext\tstart\tend\n{clip}\the\t1\t1.5\n"})
    assert len(read_manifest(path)[0].read(8000)) == 4000
