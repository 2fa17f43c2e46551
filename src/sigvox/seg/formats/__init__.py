"""Pictures, video and DICOM, and their masks."""
