"""The measurements that rules judge by. Each is made once, however many rules ask."""
