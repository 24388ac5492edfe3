"""CSV as people save it: find the header, split the rows, and clean the cells."""
