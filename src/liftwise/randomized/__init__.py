"""What the verbs of randomized tests share: requests, adjustment, checks and inference."""
