"""What tools are built from: files, processes, git, shell analysis and the sandbox."""
