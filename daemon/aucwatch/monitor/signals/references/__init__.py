"""What each model and segment is judged by. `book` keeps them all; `shared` passes them between daemons."""
