with Ada.Text_IO;

procedure Hello is
begin
   Ada.Text_IO.Put_Line ("hello," & Integer'Image (6 * 7));
end Hello;
