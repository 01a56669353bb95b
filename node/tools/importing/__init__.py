"""Reading notes from the files that people bring. `notes.NoteFile` is the way in."""
