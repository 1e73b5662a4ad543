"""What the interpreter computes with: values, frames, and the hazards that it records."""
