"""The extensions of audio and video files."""

from voxage.audio.headerless import HEADERLESS_SUFFIXES

# What a folder is searched for. A file that is named by itself is read whatever it is called.
MEDIA_SUFFIXES = HEADERLESS_SUFFIXES | {
    f".{suffix}"
    for suffix in """
    3g2 3gp aac ac3 aif aifc aiff amr ape asf au avi awb caf dts eac3 flac flv m2ts m4a m4b m4v
    mka mkv mov mp2 mp3 mp4 mpeg mpg mpga mts mxf nist oga ogg ogv opus ra rf64 rm sph spx ts tta
    vob voc w64 wav wav49 wave weba webm wma wmv wv
    """.split()  # noqa: SIM905
}
