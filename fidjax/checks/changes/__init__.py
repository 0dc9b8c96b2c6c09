"""What a comparison asks. It takes the leads' questions, and holds a group's later rows against its earlier ones."""
