"""The column names of shops' exports that shape their rows, each as `roles.key_of` spells it."""

SHOP_NAMES: dict[str, tuple[str, ...]] = {
    # An event's or an order's items, as a list of records: GA4, Shopify, WooCommerce, Segment.
    "item_lists": ("items", "lineitems", "orderitems", "orderlines", "lines", "products"),
    # A product's variants, as a list of records.
    "variant_lists": ("variants", "variations"),
    # Shopify: the rows of one product share a handle, and only the first has the product's cells.
    "product_keys": ("handle", "urlhandle"),
    "product_titles": ("title",),
    "variant_marks": ("variant", "option1"),  # how the names start that only such a file has
    # WooCommerce: a variation names its parent's row, as `id:12` or by its SKU.
    "parent_keys": ("parent", "parentid", "parentsku"),
    "product_numbers": ("id",),
    "parent_targets": ("sku", "id", "itemid", "productid"),
    # How the names start of the cells that are a row's own, even where they are blank.
    "own_cells": (
        *("variant", "option1value", "option2value", "option3value", "sku", "barcode", "gtin"),
        *("price", "compareatprice", "saleprice", "datesaleprice", "costperitem", "image"),
        *("inventory", "stock", "instock"),
    ),
}
