# A tiny decoder on a folder of novels. docs/explanation/reproductions.md has the commands for its three variants.
name: books
corpus: [books]
size: tiny
