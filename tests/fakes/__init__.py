"""Stand-in vendor libraries, and the pretend machines that they make up."""
