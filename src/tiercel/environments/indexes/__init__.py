"""Where packages come from: what each tool's settings say, the one order that follows, and telling it to uv."""
