"""Where rows come from: a file, a folder, a zip, the hub or a document."""
