"""What `chatmedia bench` shares with the benchmarks in benches/."""
