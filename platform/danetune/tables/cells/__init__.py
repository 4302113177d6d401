"""From the cells of one raw column to the values of one kind. No cell's value rests on another."""
