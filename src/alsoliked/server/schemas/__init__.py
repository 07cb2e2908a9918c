"""The types of requests and answers, and the OpenAPI schema that is made from them."""
