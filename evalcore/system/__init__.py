"""What any part needs from the machine: files, processes, memory and devices. None of it imports torch."""
