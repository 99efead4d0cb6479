"""Recordings as people have them: CSV, TSV, gzip, WFDB and EDF. See docs/recordings.md."""
