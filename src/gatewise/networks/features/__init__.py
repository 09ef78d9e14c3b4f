"""The default classifier's network: fixed filter features, a ridge readout and data augmentation."""
