"""The statistics of experiments: from what each user did, to a verdict that bears constant peeking."""
