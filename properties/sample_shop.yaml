# The products of the shop that `recbole-siurec sample` writes, by category.
# A visitor tends to go from a product to those beside it in its list.
tea: [Green tea, Jasmine tea, Oolong tea, Black tea, Earl Grey tea, Chai tea, Rooibos tea,
      Mint tea, Tea strainer, Teapot, Tea cups, Tea caddy]
coffee: [Espresso beans, Filter beans, Decaf beans, Coffee grinder, Coffee filters, Coffee dripper,
         Coffee press, Moka pot, Espresso cups, Milk frother, Coffee scale, Travel mug]
baking: [Bread flour, Rye flour, Dried yeast, Proofing basket, Loaf tin, Cake tin, Baking paper,
         Rolling pin, Cookie cutters, Vanilla pods, Cocoa powder, Mixing bowl]
breakfast: [Rolled oats, Granola, Muesli, Dried figs, Almonds, Peanut butter, Honey, Maple syrup,
            Strawberry jam, Apricot jam, Marmalade, Toast rack]
pasta: [Spaghetti, Penne, Lasagne sheets, Tomato sauce, Pesto, Olive oil, Balsamic vinegar, Olives,
        Capers, Risotto rice, Cheese grater, Colander]
spices: [Sea salt, Black pepper, Pepper mill, Paprika, Chilli flakes, Cumin, Turmeric, Curry powder,
         Cardamom, Cinnamon, Mortar, Spice jars]
cookware: [Frying pan, Saucepan, Stock pot, Wok, Spatula, Wooden spoons, Ladle, Bread knife,
           Paring knife, Knife sharpener, Cutting board, Oven gloves]
garden: [Basil seeds, Parsley seeds, Tomato seeds, Seed trays, Potting soil, Clay pots,
         Plant labels, Watering can, Trowel, Garden gloves, Secateurs, Garden twine]
picnic: [Picnic basket, Picnic blanket, Cool bag, Ice packs, Water bottle, Vacuum flask, Lunch box,
         Camping plates, Camping cutlery, Corkscrew, Lemonade, Crackers]
table: [Dinner plates, Soup bowls, Salad bowl, Cutlery set, Wine glasses, Water glasses, Carafe,
        Tablecloth, Napkins, Candles, Candle holder, Vase]
