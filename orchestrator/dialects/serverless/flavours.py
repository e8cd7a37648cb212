"""The values of --dialect. A stored Source holds one of them."""

SPECIFICATION, ZIGFLOW = "serverless", "zigflow"
