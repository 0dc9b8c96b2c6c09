"""The stages that give leads: study a training sample, test its claims on held-out rows, and describe them."""
