"""The suffixes of the files that are read."""

LABEL_MAPS = ("nrrd", "nhdr", "nii", "gz", "mha", "mhd")
MESHES = ("stl", "obj", "ply", "vtk")
PICTURES = ("png", "jpg", "jpeg", "bmp", "tif", "tiff", "webp")
VIDEOS = ("mp4", "m4v", "mov", "avi", "ts", "mts", "m2ts", "mpg", "mpeg", "mkv")


def dialog_filter(title: str, *suffixes: str) -> str:
    return f"{title} ({' '.join(f'*.{x}' for x in suffixes)})"
