* Ship pallets from three plants to four towns at the least cost.
* A column is one lane. The lanes to Dale share a ferry, on which a pallet
* takes more or less deck space according to the plant that packed it.
* Optimal objective: 5230
NAME transport
ROWS
 N cost
* What each plant can make
 L north
 L south
 L west
* What each town needs
 G ash
 G birch
 G cove
 G dale
* Deck space on the ferry
 L ferry
COLUMNS
    north_ash    cost   4.5   north  1
    north_ash    ash    1
    north_birch  cost   6.2   north  1
    north_birch  birch  1
    north_cove   cost   9.1   north  1
    north_cove   cove   1
    north_dale   cost   7.4   north  1
    north_dale   dale   1     ferry  1.5
    south_ash    cost   5.3   south  1
    south_ash    ash    1
    south_birch  cost   4.1   south  1
    south_birch  birch  1
    south_cove   cost   7.6   south  1
    south_cove   cove   1
    south_dale   cost   8.8   south  1
    south_dale   dale   1     ferry  1
    west_ash     cost   8.7   west   1
    west_ash     ash    1
    west_birch   cost   6.9   west   1
    west_birch   birch  1
    west_cove    cost   3.8   west   1
    west_cove    cove   1
    west_dale    cost   5.2   west   1
    west_dale    dale   1     ferry  2
RHS
    rhs  north  350   south  420
    rhs  west   300   ferry  330
    rhs  ash    280   birch  310
    rhs  cove   190   dale   240
BOUNDS
* Two lanes have only so many lorries
 UP bnd  south_birch  260
 UP bnd  west_cove    170
ENDATA
