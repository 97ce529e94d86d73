# What columns and cells are called in real files. recbole_siurec/data/roles/ applies these.
# Names are compared by their letters and digits, in any case.

# The usual exports of shops and analytics. A file that has all the `marks` of one is read by that
# export's names, the first that it has for each role. Their contents are checked all the same.
exports:
  Shopify orders:
    marks: [Lineitem name]
    user: [Email, Customer ID, Phone, Name]
    item: [Lineitem sku, Lineitem name]
    time: [Created at]
    order: [Name, Id]
  Shopify Admin API:
    marks: [line_items.product_id]
    user: [customer.id, customer_id, email, id]
    item: [line_items.product_id, line_items.sku, line_items.variant_id]
    time: [created_at, date_created_gmt, date_created]
    order: [id]
  Shopify sales report:
    marks: [order_name, product_title]
    item: [product_id, variant_sku, product_variant_sku, product_title]
    time: [timestamp, hour, day]
    order: [order_id, order_name]
  WooCommerce orders:
    marks: [Email (Billing)]
    user: [Customer User ID, Email (Billing), Customer User Email]
    item: [Product Id, SKU, Item Name, Product Name]
    time: [Order Date]
    order: [Order ID, Order Number]
  WooCommerce order lines:
    marks: [item_product_id]
    user: [customer_id, customer_email, billing_email]
    item: [item_product_id, item_sku, item_name]
    time: [order_date]
    order: [order_id, order_number]
  WooCommerce product lookup:
    marks: [order_item_id, variation_id, product_qty]
    item: [product_id, variation_id]
    time: [date_created]
  GA4:
    marks: [user_pseudo_id]
    user: [user_id, user_pseudo_id]
    item: [item_id, items.item_id, item_name, items.item_name]
    time: [event_timestamp, event_date]
    order: [ga_session_id, transaction_id, ecommerce.transaction_id]
  Amazon seller orders:
    marks: [purchase-date, sku]
    user: [buyer-email, amazon-order-id, order-id]
    item: [sku, asin]
    time: [purchase-date]
    order: [amazon-order-id, order-id]
  Amazon reviews:
    marks: [parent_asin]
    item: [parent_asin, asin]

# What any other file calls each role. A noun may be followed by one of the `id_words`.
nouns:
  user: >
    user uid u customer client member visitor reviewer account person buyer shopper reader listener
    viewer player student cust usr username login
    kunde kunden benutzer nutzer cliente usuario utente utilisateur klant
  item: >
    item iid i product movie film book isbn asin sku stockcode article song track artist video game
    business anime recipe course poi venue news prod
    artikel produkt produit producto produto prodotto articulo artículo articolo
  # The item, unless a column has one of the names above.
  item_code: variantid variationid ean gtin upc barcode
  # The item in check-ins and in news, but in a shop's export no more than where it was sold.
  possible_item: location place content app
  # A browser, which stands in for a user who has not logged in.
  browser: anonymousid anonid cookieid distinctid
  email: email mail emailaddress
  session: session visit usersession
  order: >
    basket order invoice transaction cart playlist receipt
    bestellung bestell rechnung rechnungs commande pedido ordine
  rating: rating score stars overall
  time: timestamp time datetime unixreviewtime eventtime createdat ts
  date: date
  # The number of an event among its user's or its session's.
  position: position pos step seq sequence ordinal eventposition eventindex eventseq clickposition
  head: head h subject source headentity
  relation: relation r rel predicate
  tail: tail t object target tailentity
  entity: entity
id_words: id no number code key idx nr num nummer ref uuid guid hash
# A word between a noun and `id` that does not change whose id it is, as in user_pseudo_id.
id_qualifiers: pseudo unique external internal anonymous anon hashed user billing address

# Cells that stand for no value in a column of ids, as they are spelt. "Nan" may be somebody.
placeholders: >
  NULL|null|Null|NA|N/A|n/a|#N/A|<NA>|NaN|nan|NAN|None|none|NONE|\N|undefined|(null)|(none)|(not set)
  |(other)|(blank)|[deleted]|-|--|?|#REF!|#VALUE!|00000000-0000-0000-0000-000000000000
# In any case of letters, in the users' column.
guests: guest|anonymous|anon|unknown|(unknown)|gast|guest user|guest customer|not logged in

# What a kind of event, a status or a verdict says. A cell is looked up by its words.
meanings:
  dislike: >
    dislike disliked thumbsdown thumbdown down downvote downvoted hate hated hide hidden block
    blocked notinterested negative reject rejected dismiss dismissed
  return: >
    refund refunded refunds return returned returns chargeback cancel cancelled canceled
    cancellation void voided reversed reversal storno storniert retoure rücksendung
  removal: >
    remove removed removal delete deleted uncart unlike unliked unfavorite unfavourite unfav
    unsave unsaved unstar unfollow unsubscribe unwishlist unbookmark
  nothing: failed declined expired trash draft impression impressions shown served skip skipped
  like: >
    purchase purchased buy bought order ordered transaction sale sold paid completed complete
    like liked thumbsup up upvote love positive rate rating review kauf
  look: >
    view viewed pv click clicked select cart addtocart add fav favorite favourite wishlist save
    star bookmark share read play watch detail checkout
# These mean something only as a whole cell: scroll_down is no thumb down.
only_alone: up down block hide positive negative
# A status with one of these words still stands, as in partially_refunded or no_return.
still_standing: partial partially no not non without never
# Columns of yes and no.
yes_or_no:
  # A no is a thumb down.
  verdict: >
    recommended isrecommended recommend wouldrecommend dorecommend reviewsdorecommend votedup thumbsup
    thumbup thumb thumbs liked isliked like islike likes positive ispositive feedback vote reaction
  # A yes is a thumb down.
  complaint: disliked isdisliked dislike isdislike ishate hate thumbsdown notinterested
  # A yes, or a date, says that the row's own purchase was undone.
  undone: >
    returned isreturned isreturn return refunded isrefunded isrefund refund cancelled iscancelled
    canceled iscanceled cancelledat canceledat refundedat returnedat returndate refunddate
  # A no is something that was shown and passed over.
  response: label click clicked isclick isclicked
yes_words: ["true", "t", "yes", "y", "1", "1.0", "ja", "wahr", "oui", "vrai", "si", "sí"]
no_words: ["false", "f", "no", "n", "0", "0.0", "-1", "-1.0", "nein", "falsch", "non", "faux"]

# The columns that shape an export's rows.
layouts:
  # An event's or an order's items, as a list of records: GA4, Shopify, WooCommerce, Segment.
  item_lists: items lineitems orderitems orderlines lines products
  # A product's variants, as a list of records.
  variant_lists: variants variations
  # Shopify: the rows of one product share a handle, and only the first has the product's cells.
  product_keys: handle urlhandle
  product_titles: title
  variant_marks: variant option1   # how the names start that only such a file has
  # WooCommerce: a variation names its parent's row, as `id:12` or by its SKU.
  parent_keys: parent parentid parentsku
  product_numbers: id
  parent_targets: sku id itemid productid
  # How the names start of the cells that are a row's own, even where they are blank.
  own_cells: >
    variant option1value option2value option3value sku barcode gtin price compareatprice saleprice
    datesaleprice costperitem image inventory stock instock

# A catalogue's columns of stock or availability. Rules read them, and no model learns from them.
stock:
  # Whole names.
  names: qty quantity variantqty variantquantity unitsleft itemsleft qtyleft quantityleft
  # One word of a name, or two in a row, as in `In stock?` and `Variant Inventory Qty`.
  words: >
    stock stocks instock outofstock stocked stocklevel stockcount stockqty stockquantity stockstatus
    inventory inventoryqty inventoryquantity availability available isavailable unavailable soldout
    onhand qtyonhand backorder backorders backordered bestand lagerbestand verfügbarkeit lieferbar
    disponible disponibilité disponibilidad existencias voorraad estoque giacenza
  # With one of these the name means something else, as in StockCode and available_sizes.
  unless: >
    code id sku keeping name title description category group type class photo image size sizes
    color colors colour colours language languages format formats date since first
